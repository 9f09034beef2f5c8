"""Use a finished run: score labelled data, or classify images."""
