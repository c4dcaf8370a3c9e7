"""What several rules need to work out. As pure as the rules are."""
