"""The status page. docs/page.md describes it."""
