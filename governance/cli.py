"""The entry point. Installed `sidecar` scripts import `governance.cli:main`, so it stays here."""

from governance.interfaces.cli.app import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
