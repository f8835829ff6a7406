from ipc.python_client import connect, fails, library  # noqa: F401
