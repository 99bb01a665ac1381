def count_primes(limit):
    """Return how many primes are below the limit."""
    count = 0
    for number in range(2, limit):
        is_prime = True
        for divisor in range(2, number):
            if number % divisor == 0:
                is_prime = False
        count += is_prime
    return count
