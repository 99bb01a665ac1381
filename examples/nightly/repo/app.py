import greeting

print(greeting.hello("night"))
