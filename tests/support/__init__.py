"""What the tests share: drawn pictures, tiny encoders and a way to call the command."""
