"""The saved formats: their schemas and checksums, and every migration."""
