"""What the owner decided in review. The log is the owner's data, and lives outside the store."""
