"""Feature maps, their exact simulation, and the back ends that estimate fidelities."""
