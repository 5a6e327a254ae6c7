"""One module for each public function. Each wires the stages together."""
