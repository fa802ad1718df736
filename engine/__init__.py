"""The sync engine. It prints nothing and draws nothing; `engine.sync` is its facade."""
