"""What audits and certificates both stand on: criteria, promises, and bounds on rates."""
