"""Results for people and programs: terminal, files, pages and alert sinks."""
