"""What commands print: text for a terminal, JSON, YAML and Markdown."""
