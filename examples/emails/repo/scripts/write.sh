# Stands in for a model. It makes up a radio show, unless its feedback names that show.
set -eu
mkdir -p emails

opening="We heard you on the Morning Crumb last week."
if grep -qs "Morning Crumb" "$CYCLEGATE_FEEDBACK"; then
    opening="Thank you for asking about our rye."
fi

cat >emails/bram.md <<END
Subject: Your rye is on its way

Dear Bram,

Deliveries start on April 6, and the Lantern Bakery is on the list.
Your two sacks come to 36 euros.

Best wishes,
Odile Farrow
END

cat >emails/nessa.md <<END
Subject: A sample of our rye

Dear Nessa,

$opening
A sample will reach the Quayside Oven in April 2031. A full sack weighs 12 kg.

Best wishes,
Odile Farrow
END
