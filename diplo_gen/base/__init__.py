"""What any part may use: errors, files, plug-ins, processes, tasks, ports and tokens."""
