"""Chunks: immutable runs of bytes, compressed and checksummed in blocks, under ids never reused."""
