"""Where tensors are computed: the device, its arrays and the process group."""
