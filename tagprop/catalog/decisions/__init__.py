"""What the owner decided in review. It is their data, and lives outside the store."""
