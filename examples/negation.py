"""`not` and `forall`, and what they mean when facts are missing."""

import folq

kg = folq.load("world")

print("Which of Brazil's neighbours do not speak Spanish?")
no_spanish = folq.query("borders(Brazil, ?Country) and not speaks(?Country, Spanish)")
print(no_spanish.answer(kg), end="\n\n")

print("Which Spanish-speaking countries have a neighbour, and only Spanish-speaking ones?")
surrounded = folq.query("""
    speaks(?Country, Spanish)
    and (exists N: borders(?Country, N))
    and forall M: borders(?Country, M) -> speaks(M, Spanish)
""")
print(surrounded.answer(kg), end="\n\n")

print("Without the fact that Peru speaks Spanish, Peru is an answer by absence. A model doubts that absence.")
lacking = folq.load(fact for fact in kg.triples() if fact != ("Peru", "speaks", "Spanish"))
answers = no_spanish.answer(lacking, folq.train(lacking, steps=200), top=5)
print(answers, end="\n\n")
print(next(answer for answer in answers if answer.entity == "Peru").why())
