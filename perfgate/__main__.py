import signal


def main() -> None:
    # While the imports run there is nothing to clean up, and Ctrl-C should show no traceback.
    usual = signal.signal(signal.SIGINT, signal.SIG_DFL)
    from perfgate.cli import main as command_line

    signal.signal(signal.SIGINT, usual)
    command_line.main()


if __name__ == "__main__":
    main()
