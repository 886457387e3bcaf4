import os
import tempfile


def pytest_configure(config):
    """Keep the tests, and the processes that they start, out of the user's cache of compiled code.

    All that they compile goes through the IR's verifier. A refusal stays one, so that a test of the compiler cannot
    pass in the general tier.
    """
    folder = tempfile.TemporaryDirectory(prefix="tangential-cache-")
    config.add_cleanup(folder.cleanup)
    os.environ["TANGENTIAL_CACHE_DIR"] = folder.name
    os.environ.setdefault("TANGENTIAL_VERIFY", "1")
    os.environ.setdefault("TANGENTIAL_TIER", "compiled")
