"""What every layer shares: errors, types, limits, display, progress and storage."""
