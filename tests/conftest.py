import os

# Tests verify the draft after every pass, in the processes that they start too.
os.environ.setdefault("TREADLE_VERIFY", "1")
