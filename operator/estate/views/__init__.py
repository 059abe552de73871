"""Read-only queries, made with the user's rights. They return values and print nothing."""
