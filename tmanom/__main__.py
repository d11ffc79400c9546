"""The `tmanom` program."""

from tmanom.cli.main import main as run

if __name__ == "__main__":
    run()
