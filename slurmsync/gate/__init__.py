"""What every step must pass, whichever feature or command asks for it. No I/O, no clock."""
