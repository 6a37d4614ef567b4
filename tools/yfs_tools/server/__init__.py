"""The processes of an embedded cluster, and how they are started, found and stopped."""
