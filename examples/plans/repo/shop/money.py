def format_price(cents):
    return f"{cents // 100}.{cents % 100:02}"


fmt = format_price  # The old name.
