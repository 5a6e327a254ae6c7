"""Fine-tunes on mixes of unedited public rows, and the habits that they pick up."""
