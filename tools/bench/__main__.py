import signal
import sys

from bench.main import main

# As exceptions, these signals stop the servers on their way out.
for number in (signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, lambda received, _: sys.exit(128 + received))
sys.exit(main(sys.argv[1:]))
