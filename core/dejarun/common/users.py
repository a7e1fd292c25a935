"""The operating system user, recorded as the default actor of a decision or re-run."""

import os


def get_user_name() -> str:
    import getpass

    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"uid {os.getuid()}"
