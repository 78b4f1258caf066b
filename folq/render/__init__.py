"""What people see: tables, notebook views, diagrams and exports."""
