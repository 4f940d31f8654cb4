"""Many runs of a policy, to measure its regret."""
