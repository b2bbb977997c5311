"""What every test needs, however pytest was started."""

import signal

# A shell starts a background job with Ctrl-C ignored, which the tests' own jobs would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
