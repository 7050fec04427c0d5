"""Fidelities from IonQ's cloud: the only code that can spend money."""
