# Model-written templates that wrap a bank customer's short query; not collected from real customers.
# Each holds the placeholder once. Fill it in with str.replace.
html:
  - '<p>{text}</p>'
  - '<div dir="ltr">{text}<br></div>'
  - '<div dir="auto">{text}<div dir="auto"><br></div></div>'
  - '<p><span style="font-size: 11pt; font-family: Calibri, sans-serif; color: rgb(0, 0, 0);">{text}</span></p>'
  - '<p>{text}&nbsp;</p><p>&nbsp;</p>'
  - "{text}<br />\r\n<br />\r\n"
  - '<div class="ql-editor" data-gramm="false" contenteditable="true"><p>{text}</p><p><br></p></div>'
  - '<div class="WordSection1"><p class="MsoNormal"><span lang="EN-GB" style="mso-fareast-language:EN-US">{text}<o:p></o:p></span></p><p class="MsoNormal"><o:p>&nbsp;</o:p></p></div>'
  - '<table width="100%" border="0" cellpadding="5" cellspacing="0"><tbody><tr><td valign="top" style="padding:8px;border:1px solid #dddddd">{text}</td></tr></tbody></table>'
  - |-
    <table role="presentation" cellpadding="4">
      <tr bgcolor="#EAF2FA">
        <th align="left">Message:</th>
      </tr>
      <tr bgcolor="#FFFFFF">
        <td><font face="Arial" size="2">{text}</font></td>
      </tr>
    </table>
  - |-
    <!DOCTYPE html>
    <html lang="en">
    <head>
    <meta charset="utf-8">
    <meta name="viewport" content="width=device-width, initial-scale=1">
    <title>Contact form</title>
    <style type="text/css">
    body {{ margin: 0; padding: 16px; font-family: Helvetica, Arial, sans-serif; }}
    p {{ font-size: 14px; line-height: 1.5; color: #333333; }}
    </style>
    </head>
    <body>
    <p>{text}</p>
    </body>
    </html>
  - '<html><head><meta http-equiv="content-type" content="text/html; charset=utf-8"></head><body style="overflow-wrap: break-word; -webkit-nbsp-mode: space; line-break: after-white-space;">{text}<div><br></div></body></html>'
  - "<html>\n<body>\n<!--StartFragment--><b style=\"font-weight:normal;\"><span style=\"font-size:11pt;background-color:transparent;white-space:pre-wrap;\">{text}</span></b><!--EndFragment-->\n</body>\n</html>"
  - '<p style="text-align: left;">&#160;&ldquo;<strong><em>{text}</em></strong>&rdquo;&#8203;</p>'
  - '&lt;p&gt;{text}&amp;nbsp;&lt;/p&gt;'
greetings:
  - "Hi, {text} Thanks!"
  - "Dear Sir or Madam,\n\n{text}\n\nYours faithfully,\nMargaret"
  - "hey {text} thx"
  - "Good morning. {text} Thank you in advance."
  - "Hiya, {text} Cheers, Gaz"
  - "Respected Sir/Madam,\n\n{text}\n\nThanking you,\nYours sincerely,\nRamesh"
  - "Hello,\n\n{text}\n\nSent from my iPhone"
  - "hello there {text} thank you so much"
  - "Hi team,\n\nHope you're all having a good week.\n\n{text}\n\nBest,\nOlivia"
  - "Sorry to bother you, but {text}"
  - "To whom it may concern:\n\n{text}\n\nSincerely,\nHoward\nhoward@example.com"
  - "yo {text}"
  - "Morning all - {text} - ta very much"
  - "Dear Team,\nGreetings of the day!\n{text}\nThanks & Regards,\nPriya"
  - "{text} Much appreciated."
  - "Hey guys!! {text} Thanks a million 🙏"
  - "good afternoon {text} kind regards tom"
  - "Hello, my name is Daniel. {text} Thanks for your time."
  - "Hi Sarah,\r\n\r\n{text}\r\n\r\nMany thanks,\r\nJo\r\n\r\nGet Outlook for Android"
  - "Quick one: {text} TIA"
  - "Namaste ji, {text} Thank you ji."
  - "hi sir {text} thanks in advance sir"
  - "Dear Customer Services,\n\nI hope this email finds you well.\n\n{text}\n\nI look forward to hearing from you.\n\nWith best wishes,\nEleanor"
  - "{text}\n\n--\nMarco\nSent from my Samsung Galaxy smartphone."
  - "Evening! {text} Have a lovely weekend x"
  - "Hi\n{text}\nRgds\nK"
  - "Hello again, it's Mei here. {text} Thanks, you've been great."
  - "alright mate {text} cheers"
  - "Good day to you,\n{text}\nGod bless,\nGrace"
  - "Hi there 👋\n{text}"
  - "Dear Sir, Good evening. {text} I shall be highly obliged. Regards, Anil"
  - "umm hi... {text} ...sorry if that's a silly question lol"
  - "{text} thanks bye"
  - "Hello Support,\n\n{text}\n\nWarm regards,\n\nFatima\nOffice Manager | Example Ltd\nfatima@example.com\nwww.example.com"
  - "Howdy folks, {text} Appreciate y'all!"
  - "HELLO. {text} THANK YOU. BILL"
  - "Hi,{text}.Thanks,Lucas"
  - "Good afternoon,\n\nApologies for writing so late in the day. {text}\n\nEver so grateful,\nColin\n\nSent from my iPad"
  - "heya hope ur ok {text} tysm"
  - "G'day! {text}\nNo rush, and thanks heaps :)\n- Bec"
markdown:
  - "**{text}**"
  - "> {text}"
  - "- {text}"
  - "`{text}`"
  - "```\n{text}\n```"
  - "## {text}"
  - "### Question\n\n1. _{text}_\n\n---"
  - ">>> :question: *{text}*"
