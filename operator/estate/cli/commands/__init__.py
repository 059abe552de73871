"""Click declarations. Each command imports its action only when it runs, so that --help stays quick."""
