"""What is kept on disk between passes."""
