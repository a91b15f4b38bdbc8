"""Charts, for the status page and for the HTML files that commands write. They are SVG, and need no script."""
