"""Speed, memory and quality, measured beside their peers. See docs/performance.md."""
