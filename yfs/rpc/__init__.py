"""gRPC plumbing that every service shares: tokens, deadlines, errors and retries."""

import os

# gRPC's C core otherwise writes notes about ordinary reconnections to the user's stderr.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")
