"""What every other folder shares: errors, progress, safe files and threads."""
