"""`python cli.py ...` in a checkout is the same as the installed `vocoder ...`."""

from vocoder.commands.app import main

if __name__ == "__main__":
    main()
