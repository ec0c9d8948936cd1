"""Measures how well questions about the past are understood, and how many ordinary questions are left to the model.

    python benchmarks/past_questions.py [--held-out]

Both sets of phrasings were written and labelled by a model. The parser was developed on the first. The second was
run only once the parser was finished, and the parser has not been changed to suit it.

A line has a question, its reading and its span, and one that starts with + follows up the line
before. A reading is `model`, `ask` (the reply asks back), `unwatched` (no rule watches for it), or else an intent, the
rules, and any @camera and >direction. Counts, lists and yes-or-no questions share the intent `list`, since their
replies have the same parts. A span is two days of the month with their times, and the questions are asked on
Wednesday 11 March 2026 at 16:20.
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from datetime import datetime

from nano_plugins.history.asking import span_of
from nano_plugins.history.matching import find_scope
from nano_plugins.history.periods import UnreadableTime
from nano_plugins.history.records import Records
from nano_plugins.history.routing import understand
from nano_plugins.nodes.alerts.rules import parse_rules
from nano_plugins.nodes.alerts.status import CameraStatus, RuleStatus

NOW = datetime(2026, 3, 11, 16, 20)
CAMERAS = ("front_door", "driveway", "garden")
RULES = {
    "visitor": "Is there a person in this picture?",
    "parcel": {"question": "Is there a parcel on the ground?", "camera": "front_door"},
    "road": {"detect": ["a car", "a truck"], "line": [0, 0.5, 1, 0.5], "camera": "driveway"},
    "gate": {"question": "Is the gate open?", "camera": "garden"},
    "cat": {"detect": "a cat"},
    "fall": "Has a person fallen over?",
}
SPANS = {"today": "11 00:00-now", "yesterday": "10 00:00-11 00:00", "night": "10 18:00-11 06:00", "ever": "ever-now"}

DEVELOPMENT = """
How many people came today? | list visitor | today
+And yesterday? | list visitor | yesterday
+What about cars? | list road | yesterday
+and between 2 and 3? | list road | 10 14:00-10 15:00
+in the morning | list road | 10 02:00-10 03:00
+And dogs? | unwatched
+What about Paris? | model
What happened between 2 and 3? | list all | 11 14:00-11 15:00
+Thanks! | model
what happened between 5 and 6 | list all | 11 05:00-11 06:00
What happened from 11 to 1pm? | list all | 11 11:00-11 13:00
What happened between 11pm and 2am? | list all | 10 23:00-11 02:00
What happened yesterday from 9 to 5? | list all | 10 09:00-10 17:00
Anything between 14:00 and 14:30? | list all | 11 14:00-11 14:30
What happened 2-3pm on Monday? | list all | 09 14:00-09 15:00
what happened between two and half past three | list all | 11 14:00-11 15:30
What happened last night? | list all | night
+Only in the garden | list visitor,gate,cat,fall @garden | night
Did anything happen overnight? | list all | night
What's been going on this morning? | list all | 11 00:00-11 12:00
Give me a summary of yesterday | list all | yesterday
What did I miss in the last 20 minutes? | list all | 11 16:00-now
What did the cameras see in the past hour? | list all | 11 15:20-now
What happened at 3? | list all | 11 14:30-11 15:30
What happened around 2 am last night? | list all | 11 01:30-11 02:30
What happened two hours ago? | list all | 11 13:50-11 14:50
What happened on 3 March? | list all | 03 00:00-04 00:00
What happened on 2026-03-05 after 6 pm? | list all | 05 18:00-06 00:00
Show me today's incidents | list all | today
List the alerts since noon | list all | 11 12:00-now
Any alerts? | list all | today
Was there any activity on the driveway camera this week? | list visitor,road,cat,fall @driveway | 09 00:00-now
How many visitors did we have last week? | list visitor | 02 00:00-09 00:00
+When was the last one? | last visitor | 02 00:00-09 00:00
+How long did they stay? | duration visitor | 02 00:00-09 00:00
How many people came to the front door since 9? | list visitor @front_door | 11 09:00-now
Has anyone been at the door today? | list visitor @front_door | today
Did anybody come by on Monday? | list visitor | 09 00:00-10 00:00
Who came yesterday afternoon? | list visitor | 10 12:00-10 18:00
Was someone in the garden last night? | list visitor @garden | night
Could you please tell me how many people showed up before 9 am? | list visitor | 11 00:00-11 09:00
How many people came? | list visitor | today
visitors today? | list visitor | today
number of visits over the weekend | list visitor | 07 00:00-09 00:00
HOW MANY PEOPLE CAME TODAY | list visitor | today
Yesterday, how many people were there? | list visitor | yesterday
How many people came between Monday and Tuesday? | list visitor | 09 00:00-11 00:00
How many people have come in the last 3 days? | list visitor | 08 16:20-now
How many people came the day before yesterday? | list visitor | 09 00:00-10 00:00
How many people have ever come? | list visitor | ever
When was the last visitor? | last visitor | ever
When did you last see the cat? | last cat | ever
How long ago was the last parcel? | last parcel | ever
What time did the first person arrive today? | first visitor | today
Show the last 3 incidents | last all | ever
When did the package arrive? | list parcel | today
Was a parcel delivered this afternoon? | list parcel | 11 12:00-now
How long was the gate open yesterday? | duration gate | yesterday
How many times was the gate opened on Sunday? | list gate | 08 00:00-09 00:00
How long did the last visitor stay? | last visitor | ever
What was the longest visit today? | duration visitor | today
Did anyone fall today? | list fall | today
How many cars went up today? | list road >up | today
+And down? | list road >down | today
How many vehicles crossed the line this month? | list road | 01 00:00-now
How many trucks drove by yesterday evening? | list road | 10 18:00-11 00:00
How many crossings were there today? | list road | today
How many times did the rule cat trigger today? | list cat | today
Were there any animals last night? | list cat | night
How many people and cats came today? | list visitor,cat | today
How many people came to the garage today? | ask
+driveway | list visitor @driveway | today
+And the garden? | list visitor @garden | today
+How about the day before? | list visitor @garden | yesterday
+Were there any cats? | list cat @garden | yesterday
+same for last week | list cat @garden | 02 00:00-09 00:00
+Tell me a joke | model
Did anyone open the gate late last night? | list gate | night
How long has the gate been open? | last gate | ever
Did I get any deliveries today? | list parcel | today
What happened between March 1 and 5? | list all | 01 00:00-06 00:00
What happened 1-5 March? | list all | 01 00:00-06 00:00
What happened after 2 but before 3? | list all | 11 14:00-11 15:00
What happened between 9 last night and 7 this morning? | list all | 10 21:00-11 07:00
What happened at the door? | list visitor,parcel,cat,fall @front_door | today
Anything suspicious last night? | list all | night
All quiet overnight? | list all | night
Do we have any alerts from yesterday? | list all | yesterday
I'd like to know if anyone came yesterday, thanks | list visitor | yesterday
Did no one come today? | list visitor | today
What happened on camera 2 today? | ask
How many more people came today than yesterday? | ask
If 3 people came and 2 left, how many are there? | model
List 3 animals | model
Count from 1 to 10 | model
Morning people | model
Is anyone at the door? | model
How many dogs came? | unwatched
Were there any foxes in the garden last night? | unwatched
How many zebras came today? | unwatched
Did the postman come today? | unwatched
Did John come yesterday? | unwatched
How many red cars passed today? | unwatched
Was the door open last night? | unwatched
Did anyone ring the bell this morning? | unwatched
How many cars were in the garden today? | unwatched
What happened while I was out? | ask
+since 1 | list all | 11 13:00-now
How many people came after the storm? | ask
Did anyone come the other day? | ask
What happened on 31 February? | ask
What happened between 25 and 26? | ask
How many cars passed on 3/4? | ask
How many people came at Christmas? | ask
What happened this evening? | ask
How many people came on Monday and Wednesday? | ask
How many people live in Paris? | model
What happened in 1969? | model
What happened between Romeo and Juliet? | model
what happened between romeo and juliet | model
What happened between 1914 and 1918? | model
What happened on 20 July 1969? | model
What happened after the war? | model
What happened today in history? | model
What happened next? | model
What happened to the dinosaurs? | model
How many people visited the Louvre last year? | model
How many people came to America on the Mayflower? | model
How many people are in this picture? | model
How many people are coming tomorrow? | model
How many people can fit in a car? | model
How many days have passed since Monday? | model
How many calories did I eat today? | model
How many cars were sold last month? | model
How many legs does a cat have? | model
How long do cats live? | model
How long did the Roman Empire last? | model
When was the first car invented? | model
When was the last ice age? | model
Who was the first person on the moon? | model
Who won the game last night? | model
Did you see the game last night? | model
Did it rain yesterday? | model
What is the date today? | model
What did I say earlier? | model
What was the Roswell incident? | model
How do security cameras work? | model
What is an incident? | model
Pick a number between 2 and 3 | model
Write a story about what happened last night | model
My cat came home today | model
Good morning | model
And yesterday? | model
Have we had many visitors today? | list visitor | today
+what about Monday | list visitor | 09 00:00-10 00:00
+just the afternoon | list visitor | 09 12:00-09 18:00
+Which was the earliest? | first visitor | 09 12:00-09 18:00
how many folks stopped by this morning | list visitor | 11 00:00-11 12:00
What's today's visitor count? | list visitor | today
How many times did somebody come to the door yesterday? | list visitor @front_door | yesterday
Did we have any guests on Saturday? | list visitor | 07 00:00-08 00:00
Has anybody turned up since lunchtime? | list visitor | 11 12:00-now
Was anyone lurking around the garden after midnight? | list visitor @garden | 11 00:00-now
Did the driveway cam pick up anybody between 1am and 5am? | list visitor @driveway | 11 01:00-11 05:00
Who's been round in the past 2 hours? | list visitor | 11 14:20-now
Tell me how many people were spotted on Friday evening. | list visitor | 06 18:00-07 00:00
How many people have visited so far this month? | list visitor | 01 00:00-now
I need the number of people who came between 8 and 10 this morning | list visitor | 11 08:00-11 10:00
how many peple came today | list visitor | today
What went on between ten and eleven? | list all | 11 10:00-11 11:00
What took place between 1:30 and 2:15? | list all | 11 13:30-11 14:15
Recap the last 24 hours | list all | 10 16:20-now
Summarise Sunday for me | list all | 08 00:00-09 00:00
Run me through last night | list all | night
Anything to report from this afternoon? | list all | 11 12:00-now
Did anything get recorded at about 7 pm yesterday? | list all | 10 18:30-10 19:30
What has the garden camera caught since Monday? | list visitor,gate,cat,fall @garden | 09 00:00-now
Were any events logged on March 8th? | list all | 08 00:00-09 00:00
+and the day after? | list all | 09 00:00-10 00:00
Show everything from 3pm until now | list all | 11 15:00-now
What happened in the past forty-five minutes? | list all | 11 15:35-now
what happened b/w 2 and 3 | list all | 11 14:00-11 15:00
When did somebody last come by? | last visitor | ever
What time was the most recent delivery? | last parcel | ever
How long since the cat was seen? | last cat | ever
When did the first vehicle go past this morning? | first road | 11 00:00-11 12:00
+And the last? | last road | 11 00:00-11 12:00
Latest alert please | last all | ever
At what time did the gate open yesterday? | list gate | yesterday
For how many minutes was the gate open today? | duration gate | today
How much time did the cat spend in the garden this week? | duration cat @garden | 09 00:00-now
How long was the package sitting there yesterday? | duration parcel | yesterday
Has a package been dropped off today? | list parcel | today
Were there any falls last week? | list fall | 02 00:00-09 00:00
Did our cat show up during the night? | list cat | night
How much traffic was there between 7 and 9 am? | list road | 11 07:00-11 09:00
+only trucks | list road | 11 07:00-11 09:00
+going down? | list road >down | 11 07:00-11 09:00
How many lorries came up the drive on Tuesday? | list road @driveway | yesterday
Count the cars heading down since 6 am | list road >down | 11 06:00-now
How many bikes went by today? | unwatched
Any sign of a raccoon last night? | unwatched
Did a deer wander through the garden yesterday? | unwatched
Has there been any smoke today? | unwatched
How many children came this afternoon? | unwatched
Did a man in a blue coat come by today? | unwatched
Did Amazon come today? | unwatched
Was anybody in the shed yesterday? | ask
Who came by during dinner? | ask
Did anything happen a few days ago? | ask
How many cars passed before sunrise? | ask
What did the cameras record when we were on holiday? | ask
Were there visitors last summer? | ask
Any visitors? | list visitor | today
Has anything happened? | list all | today
What was recorded last night? | list all | night
What kind of vehicles passed today? | list road | today
I was away. What happened between 2 and 3? | list all | 11 14:00-11 15:00
Is there anything to do tonight? | model
Ten people came. Two left. How many people stayed? | model
How many people fit in Wembley Stadium? | model
How many people speak Spanish? | model
How many people came to the first Olympics? | model
How many visitors does the Eiffel Tower get each year? | model
How many people survived the Titanic? | model
How many cars did Ford build in 1925? | model
How many hours are there between 2 and 9? | model
How many weeks are left this year? | model
What happened at Chernobyl? | model
What happened to Amelia Earhart? | model
What happened on D-Day? | model
What happened between the two world wars? | model
What happened in the last episode? | model
what happened in the election yesterday | model
What happens between 2 and 3 months of pregnancy? | model
When did people first come to Australia? | model
When was the last solar eclipse? | model
When did the first cat go to space? | model
Who came first, Plato or Aristotle? | model
Who came second in the race on Sunday? | model
Did the Romans ever visit Ireland? | model
Did the stock market fall today? | model
Was there a full moon last night? | model
Has anyone ever climbed K2 in winter? | model
How long should I boil an egg? | model
How long did it take to build the pyramids? | model
What should I cook tonight? | model
What's the weather like this afternoon? | model
Which camera should I buy? | model
How do I add an alert? | model
Why do cats come out at night? | model
Summarize the plot of Macbeth | model
Show me how to open a parcel | model
I had three visitors today and I'm tired | model
Translate "who came yesterday" into German | model
How many people have dropped by today? | list visitor | today
+And last Thursday? | list visitor | 05 00:00-06 00:00
+how about just the evening | list visitor | 05 18:00-06 00:00
+List them | list visitor | 05 18:00-06 00:00
Roughly how many visitors were there over the last two days? | list visitor | 09 16:20-now
Did anyone approach the house between midnight and 5 am? | list visitor | 11 00:00-11 05:00
Has somebody been in the driveway in the past 15 minutes? | list visitor @driveway | 11 16:05-now
were there people at the front door yesterday morning | list visitor @front_door | 10 00:00-10 12:00
Can you check whether anybody called round on Sunday? | list visitor | 08 00:00-09 00:00
Who visited after 3 pm? | list visitor | 11 15:00-now
Total visitors this week? | list visitor | 09 00:00-now
How often did a person appear on Monday night? | list visitor | 09 18:00-10 06:00
Did you notice anyone yesterday around noon? | list visitor | 10 11:30-10 12:30
How many individuals were detected on the 4th of March? | list visitor | 04 00:00-05 00:00
What occurred between 12 and 1? | list all | 11 12:00-11 13:00
What all happened from 8am till 10am yesterday? | list all | 10 08:00-10 10:00
Give me a rundown of the weekend | list all | 07 00:00-09 00:00
Anything I should know about from last night? | list all | night
Did something trigger at quarter past one? | list all | 11 12:45-11 13:45
What's happened since 14:45? | list all | 11 14:45-now
Pull up this morning's alerts | list all | 11 00:00-11 12:00
Was there movement in the garden before 6 am? | list visitor,gate,cat,fall @garden | 11 00:00-11 06:00
How many notifications did we get on Tuesday? | list all | yesterday
What did the front door camera record in the last 90 minutes? | list visitor,parcel,cat,fall @front_door | 11 14:50-now
+and the driveway one? | list visitor,road,cat,fall @driveway | 11 14:50-now
When was someone last in the garden? | last visitor @garden | ever
When did the most recent truck pass? | last road | ever
What was the final event yesterday? | last all | yesterday
How long has it been since a parcel came? | last parcel | ever
What time did the cat first appear today? | first cat | today
Who was the earliest visitor on Monday? | first visitor | 09 00:00-10 00:00
How long did the gate stay open last night? | duration gate | night
How long were people at the door in total today? | duration visitor @front_door | today
+And yesterday afternoon? | duration visitor @front_door | 10 12:00-10 18:00
Has the gate been opened since 9? | list gate | 11 09:00-now
Did my parcel turn up this morning? | list parcel | 11 00:00-11 12:00
Has somebody had a fall this week? | list fall | 09 00:00-now
How many times has the cat visited today? | list cat | today
How many cars drove past between 4 and 6 yesterday? | list road | 10 16:00-10 18:00
Number of trucks going up on Monday | list road >up | 09 00:00-10 00:00
+vs down? | list road >down | 09 00:00-10 00:00
Did any vehicle come down last night? | list road >down | night
How many squirrels were in the garden today? | unwatched
Did a motorbike go past this afternoon? | unwatched
Has the gardener been today? | unwatched
Did any strangers with backpacks come yesterday? | unwatched
Were the bins collected this morning? | unwatched
Did a white van stop here today? | unwatched
Did anyone go into the basement last night? | ask
What happened while we were sleeping? | ask
How many visitors came over Easter? | ask
Did a car come a little while ago? | ask
Who was at the door around teatime? | ask
What happened on the 32nd of March? | ask
How many people work at Google? | model
How many people have been to space? | model
How many people watched the Super Bowl on Sunday? | model
How many people were killed at Pompeii? | model
How many dogs are in 101 Dalmatians? | model
How many trucks would it take to move a house? | model
How many minutes are in a day? | model
What happened in Berlin in 1989? | model
What happened between Ross and Rachel? | model
What happened to Pluto? | model
What happened before the Big Bang? | model
what happened to bitcoin this week | model
What happens if a cat eats chocolate? | model
When did Columbus arrive? | model
When did the last mammoth die? | model
When was the first email sent? | model
Who visited Scrooge on Christmas Eve? | model
Who was the last man on the Moon? | model
Did Arsenal win yesterday? | model
Did the new Zelda come out this month? | model
Has anyone proved the Riemann hypothesis? | model
Was it cold last night? | model
How long does a parcel take to arrive? | model
How long was the Hundred Years' War? | model
What's a good film for this evening? | model
Any ideas for dinner tonight? | model
Can cameras see in the dark? | model
Give me a list of cat breeds | model
Someone came to the door earlier and it scared me | model
Write a poem about the people who came today | model
Did any cats sneak in last night? | list cat | night
How many trucks rumbled past on Monday? | unwatched
Did the cat misbehave yesterday? | unwatched
Was John at the door this morning? | unwatched
So the parcel never came today? | list parcel | today
Quick one, how many cars yesterday | list road | yesterday
I keep forgetting, when did the cat come today? | list cat | today
I need yesterday's car numbers | list road | yesterday
Someone came at noon? | list visitor | 11 11:30-11 12:30
How many people died in the floods last week? | model
Why was my cat so loud last night? | model
Do cats sleep at night? | model
Who scored yesterday? | model
What did people eat for breakfast? | model
List things people say at night | model
I washed the car today, does it need wax? | model
"""

HELD_OUT = """
how many ppl came by today | list visitor | today
anyone at the front door while we slept last night? | list visitor @front_door | night
Hey, did somebody drop off a package this morning? | list parcel | 11 00:00-11 12:00
+and yesterday afternoon? | list parcel | 10 12:00-10 18:00
did my parcel get here yet | list parcel | today
How many cars pulled into the driveway yesterday? | list road @driveway | yesterday
+how about trucks | list road @driveway | yesterday
was the gate left open overnight | list gate | night
+for how long? | duration gate | night
Has the cat been around today? | list cat | today
When was the cat last in the garden? | last cat @garden | ever
what time did the first car show up on Monday | first road | 09 00:00-10 00:00
Did anybody have a fall this week? | list fall | 09 00:00-now
How busy was the front door yesterday? | list visitor,parcel,cat,fall @front_door | yesterday
Give me a rundown of this morning's alerts | list all | 11 00:00-11 12:00
anything happen in the last half hour? | list all | 11 15:50-now
What happened between 1 and 2 this afternoon? | list all | 11 13:00-11 14:00
+and between 3 and 4? | list all | 11 15:00-11 16:00
Was there anybody hanging about the driveway around 11pm last night? | list visitor @driveway | 10 22:30-10 23:30
total visitors this week | list visitor | 09 00:00-now
+and last week? | list visitor | 02 00:00-09 00:00
Can you check whether a truck came on Tuesday? | list road | yesterday
I heard a noise at 3am, was anyone outside? | list visitor | 11 02:30-11 03:30
How many times did the cat wander through yesterday? | list cat | yesterday
Roughly how many people walked past since 8 this morning? | list visitor | 11 08:00-now
Did any packages turn up on Saturday? | list parcel | 07 00:00-08 00:00
when was the gate last opened | last gate | ever
How long was someone standing at the front door today? | duration visitor @front_door | today
Show me who came to the house yesterday | list visitor | yesterday
Any cars after 10pm yesterday? | list road | 10 22:00-11 00:00
What set off the garden camera last night? | list visitor,gate,cat,fall @garden | night
how many alerts did i get yesterday | list all | yesterday
Were there people in the garden on Sunday afternoon? | list visitor @garden | 08 12:00-08 18:00
+what about the cat? | list cat @garden | 08 12:00-08 18:00
Did a person approach the front door in the last 10 minutes? | list visitor @front_door | 11 16:10-now
How many vehicles headed down this morning? | list road >down | 11 00:00-11 12:00
Pull up the incidents from March 6 | list all | 06 00:00-07 00:00
whats the last thing the cameras saw | last all | ever
Nobody came over the weekend, right? | list visitor | 07 00:00-09 00:00
How many deliveries have we had this month? | list parcel | 01 00:00-now
did anyone try the gate between midnight and 5 | list gate | 11 00:00-11 05:00
Tell me about yesterday's visitors | list visitor | yesterday
how many cars todya | list road | today
What was the earliest anyone came today? | first visitor | today
How much traffic did the driveway get today? | list road @driveway | today
Has there been any movement since 2pm? | list all | 11 14:00-now
Did the Amazon driver come today? | unwatched
Was there a raccoon in the garden last night? | unwatched
How many bikes went past yesterday? | unwatched
Did a white van stop outside this morning? | unwatched
Did Grandma visit on Sunday? | unwatched
How many people wore a hat today? | unwatched
Was the garage door open yesterday? | unwatched
Did anyone come while I was at the gym? | ask
+since 2 | list visitor | 11 14:00-now
How many cars came during dinner? | ask
Were there fewer visitors this week than last week? | ask
Did anyone come to the back porch today? | ask
Which day had the most cars this week? | ask
How many people came per hour yesterday? | ask
hi there, how are you today? | model
What should I cook tonight? | model
My cat threw up this morning, should I call the vet? | model
I bought a new car yesterday | model
How many people were on the Titanic? | model
What's the weather like today? | model
Can you describe what you see? | model
Is the gate open right now? | model
Write an email to say my parcel didn't arrive yesterday | model
How do I stop cats from digging in my garden? | model
What happened to Nokia? | model
How many people watched the Super Bowl on Sunday? | model
Translate "nobody came yesterday" into French | model
What's 15% of 240? | model
Why did my car not start this morning? | model
Who invented the camera? | model
We had ten people over last night and it was great | model
What was in the news yesterday? | model
How long does a parcel take to get to Canada? | model
Remind me to close the gate at 9 | model
What colour is the car in this photo? | model
How many hours are there between 9 and 5? | model
Did the stock market fall today? | model
Tell me a story about a cat who came home last night | model
What can you do? | model
How many people should I invite on Saturday? | model
When did people first come to Australia? | model
thanks, that's all for today | model
Which trucks are best for towing? | model
What did we talk about this morning? | model
"""


def household() -> Records:
    """Returns the rules and cameras that the questions are about. Understanding them takes no stored incident."""
    statuses = []
    for rule in parse_rules(RULES).values():
        cameras = [CameraStatus(f"rtsp://{name}/1", name, True) for name in CAMERAS if rule.camera in (None, name)]
        statuses.append(RuleStatus(rule, True, True, tuple(cameras)))
    return Records([], statuses)


def reading(messages: list[str], records: Records) -> str:
    """Returns how the last message is read, in the form of the labels."""
    now = NOW.timestamp()
    question = understand(messages, records, NOW.date())
    if question is None:
        return "model"
    try:
        span = span_of(question, now)
    except UnreadableTime:
        return "ask"
    scope = find_scope(question.topic, span, records)
    if scope.unknown_place or (span.start or 0) > now:
        return "ask"
    if scope.searches_descriptions:
        return "unwatched"
    rules = [rule for rule in RULES if any(target.rule == rule for target in scope.targets)]
    parts = ["list" if question.intent in ("count", "any") else question.intent]
    parts.append("all" if rules == list(RULES) else ",".join(rules))
    parts += [f"@{records.cameras[source]}" for source in scope.sources]
    parts += [f">{question.topic.direction}"] if question.topic.direction else []
    start = f"{datetime.fromtimestamp(span.start):%d %H:%M}" if span.start else "ever"
    end = f"{datetime.fromtimestamp(span.end):%d %H:%M}" if span.end < now else "now"
    return f"{' '.join(parts)} | {start}-{end}"


def results(labelled: str) -> Iterator[tuple[str, str, str]]:
    """Yields each question with its label and its reading."""
    records = household()
    messages: list[str] = []
    for line in labelled.strip().split("\n"):
        question, label, *span = line.split(" | ")
        messages = [*messages, question[1:]] if question.startswith("+") else [question]
        yield question, " | ".join([label, *(SPANS.get(each, each) for each in span)]), reading(messages, records)


def outcome(label: str, found: str) -> str:
    if label == "model":
        return "ordinary: left to the model" if found == label else "ordinary: taken by the records"
    if found == label:
        return "about the past: right"
    fates = {"model": "left to the model", "ask": "asked back", "unwatched": "said to be unwatched"}
    return f"about the past: {fates.get(found, 'misread')}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--held-out", action="store_true", help="use the set that the parser was not developed on")
    outcomes: Counter[str] = Counter()
    for question, label, found in results(HELD_OUT if parser.parse_args().held_out else DEVELOPMENT):
        outcomes[outcome(label, found)] += 1
        if found != label:
            print(f"{question}\n    wanted {label}\n    got    {found}")
    for name, count in sorted(outcomes.items()):
        print(f"{count:4} {name}")


if __name__ == "__main__":
    main()
