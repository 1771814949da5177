"""The server under test, as `with-server` describes it in the environment."""

import os

ADDRESS = os.environ["SDK_SERVER"]
USERNAME = os.environ.get("SDK_USERNAME")
PASSWORD = os.environ.get("SDK_PASSWORD")
