"""The programs `vkmoe-chat` and `vkmoe-serve`."""
