"""From a record to its summary: one `Summarizer`, its steps, and the engines that draft for it."""
