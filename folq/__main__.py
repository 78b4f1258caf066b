from folq.cli.main import main

raise SystemExit(main())
