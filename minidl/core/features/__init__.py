"""One file for each thing that the engine can also do. Look them up when you need one."""
