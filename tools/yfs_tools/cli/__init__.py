"""The `yfs` command. A handler imports what it uses when it runs, so each command starts fast."""
