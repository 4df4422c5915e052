"""Studies: from a config to rows of trials and their results. Nothing here prints."""
