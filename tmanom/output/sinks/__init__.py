"""Where the monitor sends its notices and its status: one sink a file."""
