"""The process: settings, work queue, leader election, HTTP, and what wakes an Estate."""
